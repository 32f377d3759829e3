resource "proxmox_virtual_environment_pool" "production" {
  pool_id = "production"
  comment = "Guests that customers depend on"
}
