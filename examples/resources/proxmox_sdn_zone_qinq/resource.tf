resource "proxmox_sdn_zone_qinq" "customer" {
  id           = "customer"
  bridge       = "vmbr0"
  service_vlan = 100
  mtu          = 1496
}
