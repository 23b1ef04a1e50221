/** Whether a branch is inside a sub-agent, whose text is addressed to the expert that called it and not to the user. */
export function isSubAgentBranch(branch: string): boolean {
  return branch.includes("/@");
}
