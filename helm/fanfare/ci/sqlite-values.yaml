# One node on SQLite, with the least that the chart needs.
image:
  repository: registry.shop.example/fanfare
