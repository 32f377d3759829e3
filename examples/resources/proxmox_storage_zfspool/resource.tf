resource "proxmox_storage_zfspool" "tank" {
  id             = "tank"
  zfs_pool       = "tank/guests"
  content        = ["images", "rootdir"]
  thin_provision = true
}
