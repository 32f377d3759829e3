resource "proxmox_sdn_fabric_node_ospf" "pve1" {
  fabric_id       = "core"
  node_id         = "pve1"
  ip              = "10.21.0.1"
  interface_names = ["eno3"]
}
