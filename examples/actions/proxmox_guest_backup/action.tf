# terraform apply -invoke=action.proxmox_guest_backup.db
action "proxmox_guest_backup" "db" {
  config {
    vm_id        = 120
    datastore_id = "local"
  }
}
