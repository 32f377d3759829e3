resource "proxmox_backup_job" "nightly" {
  id       = "nightly"
  schedule = "02:00"
  storage  = "local"
  all      = true
  mode     = "snapshot"
  compress = "zstd"

  prune_backups = {
    keep-daily  = "7"
    keep-weekly = "4"
  }
}
