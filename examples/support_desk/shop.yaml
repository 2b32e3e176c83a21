openapi: 3.1.0
info: {title: The shop, version: "1"}
paths:
  /orders/{number}:
    get:
      operationId: get_order
      description: Find one of the customer's orders.
      parameters:
        - {name: number, in: path, required: true, schema: {type: integer}}
  /orders/{number}/refund:
    post:
      operationId: refund_order
      description: Pay one of the customer's orders back in full.
      parameters:
        - {name: number, in: path, required: true, schema: {type: integer}}
