resource "proxmox_sdn_zone_vxlan" "overlay" {
  id    = "overlay"
  peers = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
  mtu   = 1450
}
