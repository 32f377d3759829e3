data "proxmox_sdn_zone_evpn" "routed" {
  id = "routed"
}

output "exit_nodes" {
  value = data.proxmox_sdn_zone_evpn.routed.exit_nodes
}
