# terraform apply -invoke=action.proxmox_guest_rollback.db
action "proxmox_guest_rollback" "db" {
  config {
    vm_id = 120
    name  = "before_upgrade"
  }
}
