data "proxmox_virtual_environment_pool" "production" {
  pool_id = "production"
}

output "members" {
  value = data.proxmox_virtual_environment_pool.production.members[*].id
}
