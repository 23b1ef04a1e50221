name: triage
description: Turns an alert into the fields of a ticket.
prompt: Classify the alert. It is a page only if users are affected now.
pattern:
  structured_output:
    schema:
      type: object
      required: [severity, service, summary]
      additionalProperties: false
      properties:
        severity: { enum: [page, ticket, ignore] }
        service: { type: string }
        summary: { type: string, maxLength: 120 }
