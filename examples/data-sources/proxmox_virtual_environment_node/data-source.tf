data "proxmox_virtual_environment_node" "pve1" {
  node_name = "pve1"
}

output "free_memory" {
  value = data.proxmox_virtual_environment_node.pve1.memory_available
}
