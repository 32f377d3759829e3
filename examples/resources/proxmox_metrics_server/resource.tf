resource "proxmox_metrics_server" "graphite" {
  name           = "graphite"
  type           = "graphite"
  server         = "graphite.example.com"
  port           = 2003
  graphite_proto = "tcp"
  graphite_path  = "proxmox.lab"
}

resource "proxmox_metrics_server" "collector" {
  name                              = "collector"
  type                              = "opentelemetry"
  server                            = "otel.example.com"
  port                              = 4318
  opentelemetry_proto               = "https"
  opentelemetry_resource_attributes = base64encode(jsonencode({ cluster = "lab" }))
}
