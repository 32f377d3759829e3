resource "proxmox_guest_reboot" "db" {
  vm_id    = 120
  triggers = { round = "1" }
}
