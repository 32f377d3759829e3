resource "proxmox_network_linux_vlan" "storage" {
  node_name = "pve1"
  name      = "eno3.21"
  address   = "192.0.2.10/24"
}
