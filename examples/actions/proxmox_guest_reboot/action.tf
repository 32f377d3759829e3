# terraform apply -invoke=action.proxmox_guest_reboot.db
action "proxmox_guest_reboot" "db" {
  config {
    vm_id = 120
  }
}
