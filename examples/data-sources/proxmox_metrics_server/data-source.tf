data "proxmox_metrics_server" "graphite" {
  name = "graphite"
}

output "port" {
  value = data.proxmox_metrics_server.graphite.port
}
