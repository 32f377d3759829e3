resource "proxmox_cluster_options" "this" {
  ha_shutdown_policy        = "migrate"
  bandwidth_limit_migration = 500000
  next_id                   = { lower = 1000, upper = 2000 }
}
