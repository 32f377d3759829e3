# terraform apply -invoke=action.proxmox_guest_shutdown.db
action "proxmox_guest_shutdown" "db" {
  config {
    vm_id   = 120
    timeout = 60
  }
}
