data "proxmox_virtual_environment_vm" "web" {
  node_name = "pve1"
  vm_id     = 100
}

output "status" {
  value = data.proxmox_virtual_environment_vm.web.status
}
