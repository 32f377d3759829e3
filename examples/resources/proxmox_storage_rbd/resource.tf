resource "proxmox_storage_rbd" "vms" {
  id      = "ceph-vms"
  pool    = "vms"
  content = ["images", "rootdir"]
}
