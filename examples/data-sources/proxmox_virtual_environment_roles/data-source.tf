data "proxmox_virtual_environment_roles" "all" {}

output "role_ids" {
  value = data.proxmox_virtual_environment_roles.all.role_ids
}
