# terraform apply -invoke=action.proxmox_guest_start.db
action "proxmox_guest_start" "db" {
  config {
    vm_id = 120
  }
}
