data "proxmox_virtual_environment_hosts" "this" {
  node_name = "pve1"
}

output "addresses" {
  value = data.proxmox_virtual_environment_hosts.this.addresses
}
