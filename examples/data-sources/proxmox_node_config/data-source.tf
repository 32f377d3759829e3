data "proxmox_node_config" "this" {
  node_name = "pve1"
}

output "notes" {
  value = data.proxmox_node_config.this.description
}
