resource "proxmox_guest_rollback" "db" {
  vm_id    = 120
  name     = "before_upgrade"
  triggers = { round = "1" }
}
