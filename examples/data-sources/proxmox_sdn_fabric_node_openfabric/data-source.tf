data "proxmox_sdn_fabric_node_openfabric" "this" {
  fabric_id = "mesh"
  node_id   = "pve1"
}

output "ip" {
  value = data.proxmox_sdn_fabric_node_openfabric.this.ip
}
