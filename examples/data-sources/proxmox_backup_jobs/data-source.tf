data "proxmox_backup_jobs" "all" {}

output "schedules" {
  value = { for job in data.proxmox_backup_jobs.all.jobs : job.id => job.schedule }
}
