data "proxmox_sdn_zone_vxlan" "overlay" {
  id = "overlay"
}

output "peers" {
  value = data.proxmox_sdn_zone_vxlan.overlay.peers
}
