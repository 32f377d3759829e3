data "proxmox_sdn_fabric_node_ospf" "this" {
  fabric_id = "core"
  node_id   = "pve1"
}

output "interfaces" {
  value = data.proxmox_sdn_fabric_node_ospf.this.interface_names
}
