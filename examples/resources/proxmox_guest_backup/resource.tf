resource "proxmox_guest_backup" "db" {
  vm_id        = 120
  datastore_id = "local"
  triggers     = { round = "1" }
}
