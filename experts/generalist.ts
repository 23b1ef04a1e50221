import { AgentFlow } from "belay";

export default class GeneralistExpert extends AgentFlow {
  name = "generalist";
  description = "Answers everyday questions.";
  override nickname = "Generalist";

  prompt(): string {
    return "Answer briefly, and say when you are unsure.";
  }
}
