resource "proxmox_snapshot" "clean" {
  vm_id       = 120
  name        = "clean"
  description = "Before the first start of the database"
}
