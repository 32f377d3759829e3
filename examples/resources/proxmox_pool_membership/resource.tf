resource "proxmox_pool_membership" "web" {
  pool_id = "production"
  vm_id   = 100
}
