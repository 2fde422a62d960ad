# The schema of the Widget in valid.yaml.
type: object
required: [size, tier]
properties:
  size: {type: integer, minimum: 1, maximum: 9}
  ratio: {type: number, minimum: 0, exclusiveMinimum: true}
  mode: {type: string, enum: [fast, slow]}
  tier: {type: string, default: silver}
  note: {type: string, nullable: true}
  port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
  host: {type: string, pattern: '^[[:lower:]\p{Nd}-]+\z', maxLength: 20}
  since: {type: string, format: date-time}
  enabled: {type: boolean}
  limits: {type: object, additionalProperties: {type: integer}}
  tags: {type: array, minItems: 1, x-kubernetes-list-type: set, items: {type: string}}
  source:
    type: object
    properties: {git: {type: string}, oci: {type: string}}
    oneOf: [{required: [git]}, {required: [oci]}]
  routes:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [name]
    items: {type: object, required: [name], properties: {name: {type: string}, weight: {type: integer}}}
  settings:
    type: object
    x-kubernetes-preserve-unknown-fields: true
    properties: {typed: {type: object, properties: {level: {type: integer}}}}
  opaque: {type: object}
  object: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
