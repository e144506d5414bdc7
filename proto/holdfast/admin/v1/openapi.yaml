# What the OpenAPI document says beyond the protos and routes.yaml.
openapiOptions:
  file:
    - file: holdfast/admin/v1/admin.proto
      option:
        info:
          title: Holdfast admin API
          version: v1
        securityDefinitions:
          security:
            bearer:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: The admin token, as "Bearer TOKEN".
        security:
          - securityRequirement:
              bearer: {}
