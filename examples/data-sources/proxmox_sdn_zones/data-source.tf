data "proxmox_sdn_zones" "tunnels" {
  type = "vxlan"
}

output "zones" {
  value = data.proxmox_sdn_zones.tunnels.zones[*].id
}
