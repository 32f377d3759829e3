variable "clone_ids" { type = list(number) }
variable "new_pool" { default = null }
variable "snippets" { default = null }

resource "proxmox_virtual_environment_pool" "new" {
  count   = var.new_pool == null ? 0 : 1
  pool_id = var.new_pool
  comment = "Made by make test-cluster. Safe to remove."
}

resource "proxmox_virtual_environment_file" "snippet" {
  count        = var.snippets == null ? 0 : 1
  node_name    = var.node
  datastore_id = var.snippets
  content_type = "snippets"
  overwrite    = false

  source_raw {
    file_name = "provider-test-${var.first_id}.yaml"
    data      = "#cloud-config\n# Made by make test-cluster: é\n"
  }
}

resource "proxmox_virtual_environment_vm" "clone" {
  count     = length(var.clone_ids)
  vm_id     = var.clone_ids[count.index]
  node_name = var.node
  pool_id   = coalesce(one(proxmox_virtual_environment_pool.new[*].id), var.pool)
  name      = "provider-test-${count.index}"
  tags      = ["clone"]
  on_boot   = false

  clone { vm_id = proxmox_virtual_environment_vm.first.vm_id }
  disk {
    interface = "scsi0"
    size      = 2
  }

  # A VM does not start if its snippet is missing.
  dynamic "initialization" {
    for_each = proxmox_virtual_environment_file.snippet
    content {
      vendor_data_file_id = initialization.value.id
    }
  }
}
