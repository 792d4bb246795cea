# Two nodes on MongoDB, during an upgrade to a new stored format.
image:
  repository: registry.shop.example/fanfare
replicaCount: 2
store:
  type: mongodb
  urlSecret:
    name: mongodb-user
    key: uri
existingSecret:
  files: fanfare-files
settings:
  api_key_file: /etc/fanfare/secrets/api-keys
upgrade:
  stopAllFirst: true
