resource "proxmox_ceph_pool" "vms" {
  node_name         = "pve1"
  name              = "vms"
  size              = 3
  min_size          = 2
  pg_autoscale_mode = "on"
}
