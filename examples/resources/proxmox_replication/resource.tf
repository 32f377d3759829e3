resource "proxmox_virtual_environment_vm" "db" {
  node_name = "pve1"
  vm_id     = 120

  disk {
    interface    = "scsi0"
    datastore_id = "local-zfs"
  }
}

resource "proxmox_replication" "db" {
  id       = "${proxmox_virtual_environment_vm.db.vm_id}-0"
  type     = "local"
  target   = "pve2"
  schedule = "*/5"
}
