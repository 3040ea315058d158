$folder = "C:\Shop\"

<# Lists what's in a basket. #>
function Get-Basket {
    param(
        [string]$Owner,
        [switch]$All
    )
    Get-Content (Join-Path $folder $Owner) | ForEach-Object {
        if ($All -or $_ -notmatch '^\(') {
            Write-Output "`"$_`""
        }
        else {
            $skipped += @{ Line = $_ }
        }
    }
}
