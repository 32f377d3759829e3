data "proxmox_virtual_environment_users" "all" {}

output "user_ids" {
  value = data.proxmox_virtual_environment_users.all.user_ids
}
