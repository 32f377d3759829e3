data "proxmox_virtual_environment_container" "dns" {
  node_name = "pve1"
  vm_id     = 200
}

output "status" {
  value = data.proxmox_virtual_environment_container.dns.status
}
