resource "proxmox_storage_nfs" "backups" {
  id      = "backups"
  server  = "nas.example.com"
  export  = "/export/proxmox"
  content = ["backup", "iso"]

  backups {
    keep_daily  = 7
    keep_weekly = 4
  }
}
