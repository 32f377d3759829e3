resource "proxmox_node_disk_zfs" "bulk" {
  node_name   = "pve1"
  name        = "bulk"
  raidlevel   = "mirror"
  devices     = ["/dev/sdb", "/dev/sdc"]
  add_storage = true
}
