import { vi } from "vitest";

// The console makes its client as it loads, for the address of its page.
vi.stubGlobal("location", new URL("http://127.0.0.1/"));
