name: workspace-doctor
description: Finds out what is filling the workspace.
prompt: Load the skill that fits, and follow it.
tools:
  - skills
  - files
  - calculator
  - command:
      name: largest_files
      description: The ten largest files and folders below a path of the workspace, in KB.
      command: du -ak -- {path} | sort -rn | head -n 10
      schema:
        type: object
        required: [path]
        properties:
          path: { type: string, pattern: "^(\\.|[\\w-]+(/[\\w-]+)*)$" }
      readOnly: true
pattern: react
