import "./ui/base.css";
import "./ui/controls.css";
import "./ui/data.css";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { watchSession } from "./api/session.ts";
import { App } from "./shell/app.tsx";
import { applyTheme, storedTheme } from "./shell/theme.tsx";
import { guardClicks } from "./ui/click-guard.ts";
import { keepFocus } from "./ui/focus.ts";

applyTheme(storedTheme());
watchSession();
guardClicks();
keepFocus();
const root = document.getElementById("root");
if (root) {
  createRoot(root).render(
    <StrictMode>
      <App />
    </StrictMode>,
  );
}
