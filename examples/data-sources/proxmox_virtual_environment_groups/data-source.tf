data "proxmox_virtual_environment_groups" "all" {}

output "group_ids" {
  value = data.proxmox_virtual_environment_groups.all.group_ids
}
