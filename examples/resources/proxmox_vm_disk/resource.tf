resource "proxmox_vm_disk" "data" {
  node_name    = "pve1"
  datastore_id = "local-lvm"
  size         = 100
}

resource "proxmox_virtual_environment_vm" "db" {
  node_name = proxmox_vm_disk.data.node_name

  disk {
    interface         = "scsi1"
    datastore_id      = proxmox_vm_disk.data.datastore_id
    path_in_datastore = proxmox_vm_disk.data.path_in_datastore
    size              = proxmox_vm_disk.data.size
  }
}
