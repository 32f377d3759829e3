# terraform apply -invoke=action.proxmox_guest_snapshot.db
action "proxmox_guest_snapshot" "db" {
  config {
    vm_id = 120
    name  = "before_upgrade"
  }
}
