resource "proxmox_sdn_fabric_ospf" "core" {
  id        = "core"
  area      = "0"
  ip_prefix = "10.21.0.0/24"
}
