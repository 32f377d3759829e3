data "proxmox_vm" "this" {
  node_name = "pve1"
  id        = 130
}

output "cores" {
  value = data.proxmox_vm.this.cpu.cores
}
